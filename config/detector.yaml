# The detector's parameters, at their defaults. Copy this file, and pass it as params_file:=PATH.
/**:
  ros__parameters:
    # Read when the node is configured.
    topics: [points]    # several are merged: [/front/points, /rear/points]
    weights: ""         # a safetensors file; empty for the shipped weights
    device: auto        # cpu, cuda or cuda:N; auto takes a GPU when there is one
    engine: auto        # the kernels to run on, such as plain or spconv
    target_frame: ""    # the frame of all output, through TF; empty for each cloud's own
    tracks_frame: ""    # the frame of the tracks, such as map; empty for that of the other output
    odom_frame: ""      # the fixed frame of the odometry; empty for odom or world, if TF has one
    base_frame: base_link   # the vehicle's frame, in which several clouds are merged
    up: auto            # or fix it, in the cloud's frame: [0.0, 0.0, 1.0]
    height: auto        # or fix it: metres from the ground up to the cloud's origin
    ego_box: none       # or the carrying vehicle, in metres: [-2.5, -1.0, -2.0, 1.5, 1.0, 0.0]
    ego_box_frame: ""   # base_link, if ego_box is given in it; empty for the cloud's frame
    clearance: auto     # things up to this height are obstacles; auto: 2 m, or just over the sensor
    autostart: true     # false waits, unconfigured, for a lifecycle manager

    # These can change while it runs: ros2 param set /detector min_score_car 0.6
    min_score: auto     # the lowest score reported, 0 to 1; auto for the weights' own thresholds
    # min_score_car: 0.6          # one class's, which wins over min_score
    stale_after_s: 2.0            # diagnostics turn stale after this long without a cloud
    warn_latency_ms: 200.0        # and warn of answers that take longer than this

    # The subscription suits its publishers by itself. To fix it, name the topic in full:
    # qos_overrides./points.subscription.reliability: best_effort
