# TensorFlow and Horovod on Ascend NPUs, 16 to a node. CANN and the driver are installed already.
# Put Huawei's TensorFlow and its adapter in files/ beside this inventory.
hosts:
  - {name: npu1, ssh_hostname: 192.0.2.11}
  - {name: npu2, ssh_hostname: 192.0.2.12}
ssh_user: admin
users:
  trainer: {uid: 2000}
accelerator: ascend
accelerator_count: 16
hccl_connect_timeout: 1200
ascend_start: table  # Or `chief`, to start by the CM_* variables; A3 cannot.
conda_envs:
  tensorflow:
    packages: [python=3.7, cmake<4, make, cxx-compiler, libgomp, setuptools, wheel]
    steps:
      - wheels: [files/tensorflow-*.whl, files/npu_*.whl]
      - pip: horovod
        flags: [--no-build-isolation, --no-cache-dir]
        variables: {HOROVOD_WITH_MPI: 1, HOROVOD_WITH_TENSORFLOW: 1, HOROVOD_WITHOUT_GLOO: 1}
    # On aarch64, libgomp fails with "cannot allocate memory in static TLS block" unless it is loaded first.
    paths:
      LD_PRELOAD: lib/libgomp.so.1
    imports: [tensorflow, horovod.tensorflow]
