# The paper's equation 1, on a weight with guard bits below its byte.

expects rule proportional

routine update
    for neuron
        k = gain << guard_bits
        gain = 0                    # spent: the next presentation sends only its own runs
        for element
            a = k * diff
            a = a + round
            a = a >> fraction       # the move, in units of the lowest guard bit
            a = a + guard
            b = weight << guard_bits
            a = a + b
            guard = a               # both writes saturate, or wrap if WRAP is set
            weight = a >> guard_bits
        end
    end
end
