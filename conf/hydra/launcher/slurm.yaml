# One Slurm job, with one GPU, for each run. Add your cluster's own values, such as
# hydra.launcher.partition=gpu; `--cfg hydra -p hydra.launcher` lists them all.
defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 4
mem_gb: 32
timeout_min: 240
max_num_timeout: 10  # a job that runs out of time is queued again, and resumes
