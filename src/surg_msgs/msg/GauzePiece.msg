# One connected patch of gauze. Positions are source pixels.
uint32 track_id
int32[4] box  # x0, y0, x1, y1, with x1 and y1 just outside
float32[2] centroid
uint32 area
float32 score
