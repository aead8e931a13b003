cudahook_SOURCES += utils/command/command.h utils/command/main.c
