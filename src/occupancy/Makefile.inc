libengine_la_SOURCES += src/occupancy/occupancy.c src/occupancy/occupancy.h
