std_msgs/Header header
string notice  # that this assists the surgical count and does not replace it
GauzeSighting[] sightings  # since the last gauze/reset
uint32 forgotten  # older sightings that no longer fit
