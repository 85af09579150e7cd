std_msgs/Header header  # the source frame's
string[] names  # by their value in scene/mask, where 255 is outside the view or unknown
