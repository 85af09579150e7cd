# One stay of a piece of gauze in view. A piece that comes back after a second starts another.
uint32 track_id
builtin_interfaces/Time first_seen
builtin_interfaces/Time last_seen
bool in_view
bool touched  # a tip was at it when it was last seen; if not, it may still lie there
int32[4] box  # where it was last seen, in source pixels
uint8[] thumbnail_jpeg  # the whole view at that time, with the box drawn
