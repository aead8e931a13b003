libengine_la_SOURCES += \
	src/engine/captures.c \
	src/engine/captures.h \
	src/engine/claims.c \
	src/engine/claims.h \
	src/engine/control.c \
	src/engine/dispatch.c \
	src/engine/dispatch.h \
	src/engine/engine.c \
	src/engine/engine.h \
	src/engine/entry.h \
	src/engine/gate.c \
	src/engine/gate.h \
	src/engine/launches.c \
	src/engine/launches.h \
	src/engine/lifetime.c \
	src/engine/lifetime.h \
	src/engine/live.c \
	src/engine/live.h \
	src/engine/observer.h \
	src/engine/passes.c \
	src/engine/passes.h \
	src/engine/plans.c \
	src/engine/plans.h \
	src/engine/request.c \
	src/engine/request.h \
	src/engine/set.c \
	src/engine/set.h \
	src/engine/site.c \
	src/engine/site.h \
	src/engine/state.h \
	src/engine/tracing.h \
	src/engine/window.c \
	src/engine/window.h

libengine_la_SOURCES += src/engine/no_tracing.c
