# Proportional update that rounds towards zero, for weights with guard bits below their byte.

expects rule proportional

routine update
    for neuron
        k = gain << guard_bits
        gain = 0                    # clear it: the host sends only non-zero gains
        for element
            b = k * diff
            a = abs(b)
            a = a >> fraction       # drop the fraction from the magnitude
            a = a * sign(b)         # the increment, in units of the lowest guard bit
            a = a + guard
            b = weight << guard_bits
            a = a + b
            guard = a               # both writes saturate, or wrap if WRAP is set
            weight = a >> guard_bits
        end
    end
end
