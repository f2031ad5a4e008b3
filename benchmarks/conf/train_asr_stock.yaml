# A model as a user of stock ESPnet might have trained it, to be shrunk.
frontend_conf: {fs: 16000, n_fft: 512, win_length: 400, hop_length: 160}
normalize: utterance_mvn
normalize_conf: {norm_vars: true}
encoder: rnn
encoder_conf: {num_layers: 3, hidden_size: 128, output_size: 128, subsample: [2, 2], dropout: 0.1}
decoder: rnn
decoder_conf: {num_layers: 1, hidden_size: 96, dropout: 0.1, att_conf: {adim: 64, aconv_filts: 25}}
model_conf: {ctc_weight: 0.5, lsm_weight: 0.1}
optim: adam
optim_conf: {lr: 0.003}
scheduler: warmuplr
scheduler_conf: {warmup_steps: 300}
batch_type: sorted
batch_size: 16
max_epoch: 24
best_model_criterion: [[valid, acc, max]]
keep_nbest_models: 5
init: xavier_uniform
num_workers: 0
num_att_plot: 0
use_matplotlib: false
use_tensorboard: false
