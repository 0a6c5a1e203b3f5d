# The settings of the demo. They hold in its home until a run of your own traces replaces it.
sources: [traces]
