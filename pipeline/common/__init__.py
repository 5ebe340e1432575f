"""What every folder uses: records, arrays, errors and registries."""
