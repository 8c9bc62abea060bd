"""AIM (McKenna, Mullins, Sheldon and Miklau 2022): noisy marginals, chosen one at a time."""
