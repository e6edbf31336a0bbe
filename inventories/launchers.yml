# The environments that the examples of each launcher need, on the CPU. docs/reference/jobs.md has the commands.
hosts:
  - {name: n1, ssh_hostname: 192.0.2.11}
  - {name: n2, ssh_hostname: 192.0.2.12}
ssh_user: admin
users:
  trainer: {uid: 2000}

conda_envs:
  train:
    packages: [python=3.11, pytorch-cpu, numpy]
    pip: [deepspeed]
    # On the CPU, DeepSpeed compiles its shared-memory all-reduce at its first use.
    steps: [{system_packages: g++}]
  # conda-forge builds Horovod for MPICH, which comes with it.
  horovod:
    packages: [horovod=0.28.1, pytorch-cpu=2.1, numpy<2]
  tf:
    packages: [python=3.11, tensorflow-cpu]
