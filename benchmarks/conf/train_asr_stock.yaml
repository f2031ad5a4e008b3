# A model as a user of stock ESPnet might have trained it, to be shrunk.
frontend_conf: {fs: 16000, n_fft: 512, win_length: 400, hop_length: 160}
specaug: specaug
specaug_conf:
    apply_time_warp: true
    freq_mask_width_range: [0, 15]
    time_mask_width_ratio_range: [0, 0.05]
normalize: utterance_mvn
token_type: char
encoder: rnn
encoder_conf: {num_layers: 3, hidden_size: 160, output_size: 160, subsample: [2, 2], dropout: 0.1}
decoder: rnn
decoder_conf: {num_layers: 1, hidden_size: 128, dropout: 0.1, att_conf: {adim: 96, aconv_filts: 25}}
model_conf: {ctc_weight: 0.5, lsm_weight: 0.1}
optim: adam
optim_conf: {lr: 0.003}
scheduler: warmuplr
scheduler_conf: {warmup_steps: 300}
batch_type: sorted
batch_size: 24
max_epoch: 60
best_model_criterion: [[valid, acc, max]]
keep_nbest_models: 10
num_att_plot: 0
use_matplotlib: false
use_tensorboard: false
