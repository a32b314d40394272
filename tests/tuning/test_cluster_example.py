from pathlib import Path

import yaml

# What `ray up` calls. Its public counterpart goes on to contact the cloud.
from ray.autoscaler._private.util import prepare_config, validate_config


def test_the_example_cluster_passes_rays_validation():
    example = Path(__file__).parents[2] / "docs" / "ray-cluster.yaml"
    config = prepare_config(yaml.safe_load(example.read_text(encoding="utf-8")))
    validate_config(config)
    assert "-py311" in config["docker"]["image"]
    assert config["available_node_types"]["worker"]["resources"]["CPU"] > 0
    assert "0.0.0.0" not in str(config["head_start_ray_commands"])
