# Gain loader. The host broadcasts one run of equal gains in RUN_FIRST, RUN_COUNT and RUN_GAIN.
# Each card stores the gain for those of its neurons that are in the run.

routine gains
    for neuron
        gain = run_gain if in_run
    end
end
