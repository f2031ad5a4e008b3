beam_size: 20
ctc_weight: 0.5
