# An example for `ray up docs/ray-cluster.yaml`, run from the project's root with boto3 installed.
# It passes Ray's own validation, and has never been launched.
# Trials need no shared storage, and no data on the workers.
cluster_name: spinn
max_workers: 13
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu

# Ray's default machine image has Docker, but no Python 3.11. Name the Ray version that you run.
docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: spinn

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # Its cores are for the driver.
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 256 } }
  worker:
    resources: { CPU: 8 }
    node_config:
      InstanceType: m6i.2xlarge
      InstanceMarketOptions: { MarketType: spot } # The trials of a lost node run again.
      BlockDeviceMappings: *disk
    min_workers: 0
    max_workers: 13

# A mount is copied to every node, so it holds the package and no data. Build it first:
#     pip wheel --no-deps --wheel-dir dist .
file_mounts:
  ~/wheels: dist
setup_commands:
  - pip install "$(ls $HOME/wheels/spinn_keras-*.whl)[tune]"

# Ray's default would open the dashboard, which runs any job, on every network interface.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
    --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1
