# Sign update, the paper's equation 2, for weights with guard bits below their byte.
# The increment is one unit of the lowest guard bit.

expects rule sign

routine update
    for neuron
        k = sign(gain)
        gain = 0                    # clear it: the host sends only non-zero gains
        for element
            a = k * sign(diff)
            a = a + guard
            b = weight << guard_bits
            a = a + b
            guard = a               # both writes saturate, or wrap if WRAP is set
            weight = a >> guard_bits
        end
    end
end
