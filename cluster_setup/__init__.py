"""From machines with only SSH to a cluster on which a training job has just run."""
