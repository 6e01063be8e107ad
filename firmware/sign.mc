# Sign update, the paper's equation 2. Moves each weight by 1 towards the input, or away from it
# if the gain is negative.

expects rule sign

routine update
    for neuron
        k = sign(gain)
        gain = 0                    # clear it: the host sends only non-zero gains
        for element
            a = k * sign(diff)
            a = a + weight
            weight = a              # the write saturates, or wraps if WRAP is set
        end
    end
end
