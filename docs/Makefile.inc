dist_doc_DATA += docs/install.md
dist_doc_DATA += docs/events.md
dist_doc_DATA += docs/replay.md
dist_doc_DATA += docs/troubleshooting.md
dist_doc_DATA += docs/architecture.md
dist_doc_DATA += docs/performance.md
dist_doc_DATA += README.md CHANGELOG.md
