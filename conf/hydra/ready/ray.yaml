# Laid over the launcher's own defaults.
ray:
  init:
    object_store_memory: null # the launcher's own default cannot join a running cluster
    include_dashboard: false
    log_to_driver: false
    logging_level: error
  remote:
    num_cpus: 1
    num_gpus: 0
    max_retries: 0 # a dead worker ends the sweep, and resume=true finishes it
