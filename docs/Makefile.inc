dist_doc_DATA += docs/install.md
