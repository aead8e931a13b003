dist_doc_DATA += docs/install.md
dist_doc_DATA += docs/events.md
