cmake_minimum_required(VERSION 3.19)
project(surg_perception NONE)

install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

if(SKBUILD)  # pip: the wheel holds the messages too, built against ROS 2's wheels
  set(CMAKE_PROJECT_INCLUDE ${CMAKE_CURRENT_SOURCE_DIR}/cmake/ros_wheels.cmake)
  add_subdirectory(src/surg_msgs)
  add_subdirectory(cmake/tf2_msgs)
  return()
endif()

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
ament_python_install_package(${PROJECT_NAME} PACKAGE_DIR src/${PROJECT_NAME})
install(DIRECTORY bags DESTINATION share/${PROJECT_NAME})

# The programs start with the interpreter that built them, which is the one that has the
# pip-only libraries.
function(install_program name module destination)
  configure_file(cmake/program.py.in programs/${name} @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/programs/${name} DESTINATION ${destination})
endfunction()

foreach(node perception smoke_evacuation insufflator_sim player capture tip_servo)
  install_program(${node} ros.${node} lib/${PROJECT_NAME})
endforeach()
install_program(console console.live.main lib/${PROJECT_NAME})
install_program(surg-perception cli.main bin)

enable_testing()
add_test(NAME installed_nodes
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test/colcon/installed_nodes.py)

ament_package()
