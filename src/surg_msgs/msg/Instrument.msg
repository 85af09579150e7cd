# One instrument. Positions are source pixels, with whole numbers at pixel centres.
uint8 label  # its value in this frame's instruments/mask
uint32 track_id
string type
float32 score
int32[4] box  # x0, y0, x1, y1, with x1 and y1 just outside

bool tip_valid  # false when the tip is hidden or out of view; tip and direction are then NaN
float32[2] tip  # midway between the jaw tips
float32[2] direction  # a unit vector along the shaft, towards the tip

bool pose_valid
geometry_msgs/PoseWithCovariance pose  # of the tip, in the camera's optical frame
