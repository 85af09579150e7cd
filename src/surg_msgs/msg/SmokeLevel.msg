std_msgs/Header header  # the source frame's
string sender_id  # new each time that the sender starts
float32 probability  # that there is any smoke, 0 to 1
float32 level  # the share of the picture that smoke veils, 0 to 1
bool valid  # when false, the numbers do not mean "clear"
