"""The smoke evacuation controller and a simulated insufflator. No ROS and no clock."""
