std_msgs/Header header
string sender_id  # new each time that the device or its bridge starts
uint64 sequence  # rises with each state
bool simulated  # false for anything that moves gas

float32 pressure_mmhg
float32 set_point_mmhg
float32 inflow_l_per_min  # measured
float32 evacuation_l_per_min  # measured
float32 max_evacuation_l_per_min  # the most that it can draw out and also replace
string[] faults
