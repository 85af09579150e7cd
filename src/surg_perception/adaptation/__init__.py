"""From a few labelled frames to a model of one rig."""
