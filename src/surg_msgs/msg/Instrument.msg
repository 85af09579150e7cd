# One instrument. Positions are source pixels, with whole numbers at pixel centres.
uint8 label  # its value in this frame's instruments/mask; 0 when predicted
uint32 track_id
bool predicted  # not seen in this frame: tip is then a guess, and nothing is valid
string type
float32 score
int32[4] box  # x0, y0, x1, y1, with x1 and y1 just outside

bool tip_valid  # false when the tip is hidden or out of view
float32[2] tip  # midway between the jaw tips; NaN when unknown
float32[2] direction  # a unit vector along the shaft, towards the tip; NaN when unknown
float32[2] velocity  # of the tip, in pixels a second; NaN until it has been seen twice

bool pose_valid
string pose_method  # "shaft" or "stereo"; empty when not valid
string why_no_pose
# Of the tip, in the camera's optical frame, with z along the shaft. The position is NaN when not
# valid. Roll about the shaft is not observed, and has the variance of any angle, pi^2 / 3.
geometry_msgs/PoseWithCovariance pose
