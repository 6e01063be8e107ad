# Euclidean search. Like cityblock.mc, but sums the squared differences. The difference memory is
# single-ported, so the square is computed from register A.

expects search euclidean

routine search
    best = largest
    for neuron
        sum = 0
        for element
            a = input - weight
            diff = a
            a = a * a
            sum = sum + a
        end
        flag = sum < best           # strictly less, so a tie goes to the lower index
        best = sum if flag
        winner = neuron if flag
    end
end

# The search for vectors with missing elements. A missing element's difference is zero.

routine search_masked
    best = largest
    for neuron
        sum = 0
        for element
            a = input - weight
            diff = a * present
            a = a * diff
            sum = sum + a
        end
        flag = sum < best
        best = sum if flag
        winner = neuron if flag
    end
end
