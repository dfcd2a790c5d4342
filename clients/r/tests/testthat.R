testthat::test_check("directsem")
