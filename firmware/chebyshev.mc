# Chebyshev search: a neuron's distance is its largest absolute difference. This is the example in
# docs/instruments.md. No setting selects it: pass this file as custom firmware.

expects search cityblock

routine search
    best = largest
    for neuron
        sum = 0
        for element
            diff = input - weight       # the update reads the stored differences
            sum = max(sum, abs(diff))
        end
        flag = sum < best
        best = sum if flag
        winner = neuron if flag
    end
end

routine search_masked
    best = largest
    for neuron
        sum = 0
        for element
            a = input - weight
            diff = a * present
            sum = max(sum, abs(diff))
        end
        flag = sum < best
        best = sum if flag
        winner = neuron if flag
    end
end
