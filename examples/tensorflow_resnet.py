"""A ResNet on synthetic images, under TensorFlow's MultiWorkerMirroredStrategy.

cluster-setup run --launcher tensorflow --env tf --send examples/tensorflow_resnet.py -- python tensorflow_resnet.py

It has a training loop of its own, since `fit` in Keras 3 does not work under this strategy.
"""

import argparse
import socket

import tensorflow as tf

layers = tf.keras.layers
CLASSES = 10

parser = argparse.ArgumentParser()
parser.add_argument("--blocks", type=int, default=1, help="in each of three stages: 1 is ResNet-8, 3 is ResNet-20")
parser.add_argument("--batch", type=int, default=32, help="images for each worker")
parser.add_argument("--steps", type=int, default=40)
arguments = parser.parse_args()


def convolution(x, filters, size, stride):
    x = layers.Conv2D(filters, size, stride, padding="same", use_bias=False)(x)
    return layers.BatchNormalization()(x)


def resnet():
    images = layers.Input((32, 32, 3))
    x = layers.ReLU()(convolution(images, 16, 3, 1))
    for filters in (16, 32, 64):
        for _ in range(arguments.blocks):
            stride = filters // x.shape[-1]
            shortcut = x if stride == 1 else convolution(x, filters, 1, stride)
            x = convolution(layers.ReLU()(convolution(x, filters, 3, stride)), filters, 3, 1)
            x = layers.ReLU()(x + shortcut)
    return tf.keras.Model(images, layers.Dense(CLASSES)(layers.GlobalAveragePooling2D()(x)))


strategy = tf.distribute.MultiWorkerMirroredStrategy()  # It reads TF_CONFIG.
rank, size = strategy.cluster_resolver.task_id, strategy.num_replicas_in_sync
with strategy.scope():
    model, optimizer = resnet(), tf.keras.optimizers.SGD(0.05, momentum=0.9)
    optimizer.build(model.trainable_variables)

# An image is its class's colour and noise. The colours are the same for all workers, and the images are not.
colours = tf.random.stateless_normal((CLASSES, 1, 1, 3), seed=(0, 0))
labels = tf.random.stateless_uniform([arguments.batch], (1, rank), 0, CLASSES, tf.int32)
images = tf.gather(colours, labels) + tf.random.stateless_normal((arguments.batch, 32, 32, 3), (2, rank))


def learn():
    with tf.GradientTape() as tape:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images, training=True))
        share = tf.reduce_mean(losses) / size
    optimizer.apply(tape.gradient(share, model.trainable_variables), model.trainable_variables)
    return share


step = tf.function(lambda: strategy.reduce("SUM", strategy.run(learn), axis=None))
losses = [float(step()) for _ in range(arguments.steps)]

weights = sum(float(each.numpy().sum()) for each in model.trainable_variables)
print(  # In one write, so that the ranks' lines do not mix.
    f"rank {rank} of {size} on {socket.gethostname()}: "
    f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, weights {weights:.6f}\n",
    end="",
)
