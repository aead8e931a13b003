noinst_HEADERS += src/format/instructions.h src/format/records.h
dist_doc_DATA += docs/formats.md
