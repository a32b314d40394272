# An example for `ray up docs/ray-cluster.yaml`. UNTESTED: it has never been launched.
# Trials need no shared storage, and no data on the workers.
cluster_name: spinn
max_workers: 13
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    node_config: { InstanceType: m6i.xlarge }
    resources: { CPU: 0 } # Its cores are for the driver.
  worker:
    node_config:
      InstanceType: m6i.2xlarge
      InstanceMarketOptions: { MarketType: spot } # The trials of a lost node run again.
    min_workers: 0
    max_workers: 13

# Every node needs the same versions of Python (3.11 or later), Ray and spinn-keras.
# A mount is copied to every node, so it holds the package and no data. Build it first:
#     pip wheel --no-deps --wheel-dir dist .
file_mounts:
  ~/wheels: dist
setup_commands:
  - pip install "$(ls $HOME/wheels/spinn_keras-*.whl)[tune]"
