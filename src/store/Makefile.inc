libengine_la_SOURCES += \
	src/store/reader.h src/store/records.h src/store/rows.h src/store/words.h src/store/writer.h
