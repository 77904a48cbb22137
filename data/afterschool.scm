# An afterschool program. Each hour in it (X) brings three hours of homework (Z).
# The change in grades (Y) is two points for each hour in the program and four for each hour of homework.
U_X ~ normal(0, 1)
U_Z ~ normal(0, 1)
U_Y ~ normal(0, 1)

X = U_X
Z = 3*X + U_Z
Y = 2*X + 4*Z + U_Y
