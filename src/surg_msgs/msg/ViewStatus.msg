uint8 UNKNOWN=0  # the model failed
uint8 OK=1  # dense smoke too
uint8 NO_PICTURE=2
uint8 OBSTRUCTED=3
uint8 OUT_OF_BODY=4
uint8 FROZEN=5

std_msgs/Header header  # the source frame's
uint8 status
