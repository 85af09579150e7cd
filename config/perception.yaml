# Loaded by the launch file, by `surg-perception run` and by the tests. To change something, give
# a file of your own as params_file. docs/parameters.md lists every parameter.
/**/perception:
  ros__parameters:
    backend: auto
    tasks: [gauze, instruments, smoke, scene]

/**/smoke_evacuation:
  ros__parameters:
    start_level: 0.12
    stop_level: 0.08
    max_flow_l_per_min: 12.0
    min_pressure_mmhg: 8.0
    max_pressure_mmhg: 20.0

/**/insufflator_sim:
  ros__parameters:
    set_point_mmhg: 14.0

/**/player:
  ros__parameters:
    loop: false
