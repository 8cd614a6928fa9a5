"""With this folder on PYTHONPATH, these variables install the stand-ins and faults as Python starts.

FAKE_TORCH_FAULT=NAME  plants one of the faults in fake_faults.py on rank 1
FAKE_TORCH_CUDA=1      gives a torch for CPUs the events and graphs of CUDA
FAKE_NIXL_EP=FOLDER    runs NIXL EP's wrapper, from the wheel in that folder, over a stand-in extension
"""

import os
import sys

sys.dont_write_bytecode = True

if fault := os.environ.get("FAKE_TORCH_FAULT"):
    import fake_faults

    fake_faults.install(fault)
if os.environ.get("FAKE_TORCH_CUDA"):
    import fake_cuda

    fake_cuda.install()
if wheel := os.environ.get("FAKE_NIXL_EP"):
    import fake_nixl_ep

    fake_nixl_ep.install(wheel)
