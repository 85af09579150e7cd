std_msgs/Header header  # the source frame's
bool valid  # false when the view is not usable: no pieces then does not mean no gauze
GauzePiece[] pieces
