"""One node of a job that saves every five steps. If asked to, the second node dies in step 8."""

import os
import signal
import sys

from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint

from lightning_da import MCD
from tests.toys import blob_data, small, trainer


def main(folder, fate):
    def maybe_die(runner, *_):
        if fate == "killed" and runner.node_rank == 1 and runner.global_step == 8:
            os.kill(os.getpid(), signal.SIGKILL)

    saver = ModelCheckpoint(folder, "last", every_n_train_steps=5, enable_version_counter=False)
    callbacks = [saver, LambdaCallback(on_train_batch_end=maybe_die)]
    runner = trainer(num_nodes=2, strategy="ddp", max_steps=15, callbacks=callbacks, enable_checkpointing=True)
    model = small(MCD, bottleneck="fc16 relu drop0.2", head="")
    runner.fit(model, blob_data(), ckpt_path=f"{folder}/last.ckpt" if fate == "resumed" else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
