# Proportional update, the paper's equation 1: W += K (X - W).

expects rule proportional

routine update
    for neuron
        k = gain
        gain = 0                    # clear it: the host sends only non-zero gains
        for element
            a = k * diff
            a = a + round           # ROUND is 0 (floor), one half (nearest) or random (dither)
            a = a >> fraction
            a = a + weight
            weight = a              # the write saturates, or wraps if WRAP is set
        end
    end
end
