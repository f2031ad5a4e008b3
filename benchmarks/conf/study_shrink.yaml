# Shrinking a model by a search, beside narrowing it once and distilling for the whole time.
# Add parent=MODEL.
search: search_shrink.yaml
overrides: {max_params: 20%, time_limit: 8m}
arms:
    search:
    plain: {generations: 0, asr.max_epoch: 1000, training: {muon: true, shuffle: 0.3}}
