# Proportional update, W += K (X - W), that rounds towards zero as a sign-magnitude multiplier does.

expects rule proportional

routine update
    for neuron
        k = gain
        gain = 0                    # clear it: the host sends only non-zero gains
        for element
            b = k * diff
            a = abs(b)
            a = a >> fraction       # drop the fraction from the magnitude
            a = a * sign(b)
            a = a + weight
            weight = a              # the write saturates, or wraps if WRAP is set
        end
    end
end
