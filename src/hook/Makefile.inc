libengine_la_SOURCES +=
