repo:
  namespace: cudahook
  api: v2.0
