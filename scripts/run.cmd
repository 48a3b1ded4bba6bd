@echo off
rem Sets Jace up if needed, and opens it on the caller's folder. Arguments go to jace-tui.
call "%~dp0setup.cmd"
if errorlevel 1 exit /b 1
"%~dp0..\.venv\Scripts\jace-tui.exe" %*
