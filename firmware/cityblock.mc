# City-block search. Stores every difference for the update, the smallest distance in BEST and its
# neuron's index in WINNER. Each assignment is one control word and takes one clock.

expects search cityblock

routine search
    best = largest
    for neuron
        sum = 0
        for element
            diff = input - weight
            sum = sum + abs(diff)
        end
        flag = sum < best           # strictly less, so a tie goes to the lower index
        best = sum if flag
        winner = neuron if flag
    end
end

# The search for vectors with missing elements. A missing element's difference is zero.
# The input and its mask share a single-ported memory, so an element takes three clocks.

routine search_masked
    best = largest
    for neuron
        sum = 0
        for element
            a = input - weight
            diff = a * present
            sum = sum + abs(diff)
        end
        flag = sum < best
        best = sum if flag
        winner = neuron if flag
    end
end
